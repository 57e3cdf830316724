base:
  'lb*':
    - kernel

prod:
  'lb*':
    - lbctl
    - haproxy
