sites:
  www:
    tls: true
