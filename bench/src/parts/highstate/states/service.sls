{% set home = pillar['home'] %}

home:
  file.directory:
    - name: {{ home }}
    - mode: '0755'

{% for folder in ['data', 'sites-available', 'sites-enabled'] %}
{{ folder }}:
  file.directory:
    - name: {{ home }}/{{ folder }}
    - mode: '0750'
    - require:
      - file: home
{% endfor %}

config:
  file.managed:
    - name: {{ home }}/service.conf
    - source: salt://files/service.conf.jinja
    - template: jinja
    - mode: '0640'
    - require:
      - file: home

logrotate:
  file.managed:
    - name: {{ home }}/logrotate.conf
    - source: salt://files/logrotate.conf
    - mode: '0644'
    - require:
      - file: home

reload:
  test.succeed_with_changes:
    - onchanges:
      - file: config

token:
  test.configurable_test_state:
    - changes: False
    - result: True
    - comment: {{ pillar['token'] }}
