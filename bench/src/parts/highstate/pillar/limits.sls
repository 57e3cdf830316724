limits:
  workers: {{ grains['num_cpus'] * 2 }}
  open_files: 65536
