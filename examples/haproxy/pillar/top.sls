base:
  'lb*':
    - balancer
