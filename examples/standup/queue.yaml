queue:
- name: mail
  rate: 10/s
  retry_parameters:
    task_age_limit: 2d
    min_backoff_seconds: 10
