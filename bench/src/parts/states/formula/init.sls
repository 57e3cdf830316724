{% from "FORMULA/map.jinja" import service with context %}
{% set home = pillar['root'] ~ '/' ~ service.name %}

FORMULA-home:
  file.directory:
    - name: {{ home }}
    - mode: '0755'
    - makedirs: True

{% for folder in ['data', 'sites-available', 'sites-enabled'] %}
FORMULA-{{ folder }}:
  file.directory:
    - name: {{ home }}/{{ folder }}
    - mode: '0750'
    - require:
      - file: FORMULA-home
{% endfor %}

FORMULA-config:
  file.managed:
    - name: {{ home }}/service.conf
    - source: salt://FORMULA/service.conf.jinja
    - template: jinja
    - mode: '0640'
    - require:
      - file: FORMULA-home

FORMULA-logrotate:
  file.managed:
    - name: {{ home }}/logrotate.conf
    - source: salt://FORMULA/logrotate.conf
    - mode: '0644'
    - require:
      - file: FORMULA-home

{% for name, site in service.sites | dictsort %}
FORMULA-site-{{ name }}:
  file.managed:
    - name: {{ home }}/sites-available/{{ name }}.conf
    - source: salt://FORMULA/site.conf.jinja
    - template: jinja
    - mode: '0644'
    - context:
        site_name: {{ name }}
        site: {{ site | tojson }}
    - require:
      - file: FORMULA-sites-available

FORMULA-enable-{{ name }}:
  file.symlink:
    - name: {{ home }}/sites-enabled/{{ name }}.conf
    - target: {{ home }}/sites-available/{{ name }}.conf
    - require:
      - file: FORMULA-site-{{ name }}
      - file: FORMULA-sites-enabled
    - onchanges_in:
      - cmd: FORMULA-reload
{% endfor %}

FORMULA-initialize:
  cmd.run:
    - name: echo initialized >> {{ home }}/data/initialized
    - creates: {{ home }}/data/initialized
    - require:
      - file: FORMULA-data

FORMULA-reload:
  cmd.run:
    - name: echo reloaded >> {{ home }}/data/reloaded
    - onchanges:
      - file: FORMULA-config
    - require:
      - cmd: FORMULA-initialize
