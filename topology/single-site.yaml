# One master, to which every minion attaches.
sites:
  global:
    relays: {top-1: "top1.example.com:4507"}
