record the host:
  runner.inventory.record:
    - args:
      - host: {{ data["id"] | tojson }}
      - facts: {{ data["data"] | tojson }}
