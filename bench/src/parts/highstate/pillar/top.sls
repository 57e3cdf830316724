base:
  '*':
    - common
    - host
  'web-* or api-*':
    - frontend
  'kernel:Linux':
    - match: grain
    - limits
