build-tools:
  pkg.installed:
    - pkgs:
      - gcc
      - libc6-dev
      - make
