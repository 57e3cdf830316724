base:
  '*':
    - inventory
