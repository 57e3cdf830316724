{% set release = 'lbctl-1.0' %}

include:
  - build

lbctl-source:
  file.managed:
    - name: /usr/local/src/{{ release }}.tar.gz
    - source: salt://lbctl/{{ release }}.tar.gz
    - makedirs: True

lbctl-build:
  cmd.run:
    - name: tar --no-same-owner -xzf {{ release }}.tar.gz && make -C {{ release }} install
    - cwd: /usr/local/src
    - unless: test -x /usr/local/bin/lbctl
    - require:
      - pkg: build-tools
      - file: lbctl-source
