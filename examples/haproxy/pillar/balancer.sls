balancer:
  address: 192.0.2.80
  user: haproxy
  servers:
    app1: 127.0.0.1:8001
    app2: 127.0.0.1:8002
