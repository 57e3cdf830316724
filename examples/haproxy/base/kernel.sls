# Lets a standby listen on the floating address before it holds it.
net.ipv4.ip_nonlocal_bind:
  sysctl.present:
    - value: 1
