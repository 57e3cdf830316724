base:
  '*':
    - service
    - sites
