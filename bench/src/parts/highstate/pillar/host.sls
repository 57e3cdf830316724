{% set id = grains['id'] %}
home: HOSTS/{{ id }}
role: {{ id.split('-')[0] }}
datacenter: {{ id.split('.')[1] }}
token: {{ id }}/{{ salt['grains.get']('serialnumber') }}/RELEASE
