haproxy:
  pkg.installed: []
  # The package's own service gives way to ours.
  service.dead:
    - enable: False
    - require:
      - pkg: haproxy

/etc/init.d/balancer:
  file.managed:
    - source: salt://haproxy/balancer.init
    - mode: 755

/etc/haproxy/balancer.cfg:
  file.managed:
    - source: salt://haproxy/balancer.cfg.jinja
    - template: jinja
    - context: {{ pillar['balancer'] | json }}
    - check_cmd: /usr/sbin/haproxy -c -f
    - require:
      - pkg: haproxy

balancer:
  service.running:
    - enable: True
    - reload: True
    - require:
      - service: haproxy
      - file: /etc/init.d/balancer
    - watch:
      - file: /etc/haproxy/balancer.cfg

{% if 'brineversion' not in grains %}
# A stock minion cannot enable an init script that has never been registered.
update-rc.d balancer defaults:
  cmd.run:
    - unless: ls /etc/rc2.d/S??balancer
    - require:
      - file: /etc/init.d/balancer
    - require_in:
      - service: balancer
{% endif %}
