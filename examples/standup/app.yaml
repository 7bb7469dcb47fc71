runtime: wasm

inbound_services: [mail]

handlers:
- url: /static
  static_dir: static
- url: /(remind|digest)
  script: auto
  login: admin
- url: /.*
  script: auto
  login: required
