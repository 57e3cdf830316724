# Datacenters below a region. No site lists names, so a minion belongs to the site of the relay it dials.
sites:
  global:
    relays: {top-1: "top1.example.com"}
    minions: []                   # relays only
  eu:
    parent: global
    relays: {eu-1: "eu1.example.com", eu-2: "eu2.example.com"}
  paris:
    parent: eu
    relays: {paris-1: "[2001:db8:1::1]:4507"}
  frankfurt:
    parent: eu
    relays: {frankfurt-1: "[2001:db8:2::1]:4507"}
