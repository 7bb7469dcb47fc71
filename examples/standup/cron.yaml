cron:
- description: The Monday digest
  url: /digest
  schedule: every monday 09:00
  timezone: UTC
  retry_parameters:
    job_retry_limit: 5
    min_backoff_seconds: 30
