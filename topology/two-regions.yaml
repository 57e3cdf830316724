# A master and two regions. Minions are placed by their names; any other attaches to the master.
sites:
  global:
    relays: {top-1: "top1.example.com:4507"}
  eu:
    parent: global
    relays:                       # the region's minions spread over these, and fail over between them
      eu-1: "192.0.2.1:4507"
      eu-2: "192.0.2.2:4507"
    minions: ["*.eu", "*.eu.example.com"]
  us:
    parent: global
    relays: {us-1: "198.51.100.1:4507"}
    minions: ["*.us", "*.us.example.com"]
