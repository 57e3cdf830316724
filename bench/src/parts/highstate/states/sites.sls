{% set home = pillar['home'] %}

{% for name, site in pillar['sites'] | dictsort %}
site-{{ name }}:
  file.managed:
    - name: {{ home }}/sites-available/{{ name }}.conf
    - source: salt://files/site.conf.jinja
    - template: jinja
    - mode: '0644'
    - context:
        site_name: {{ name }}
        site: {{ site | tojson }}
    - require:
      - file: sites-available

enable-{{ name }}:
  file.symlink:
    - name: {{ home }}/sites-enabled/{{ name }}.conf
    - target: {{ home }}/sites-available/{{ name }}.conf
    - require:
      - file: site-{{ name }}
      - file: sites-enabled
{% endfor %}
