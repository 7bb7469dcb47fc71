queue:
- name: work
  rate: 1000000/s
