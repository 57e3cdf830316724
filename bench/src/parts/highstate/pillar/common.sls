domain: example.com
sites:
{%- for name in ['admin', 'api', 'assets', 'docs', 'shop', 'www'] %}
  {{ name }}:
    port: {{ 8000 + loop.index }}
    tls: false
    backends: [blue, green]
{%- endfor %}
