---
rdmakit_expect: {}
rdmakit_python: /usr/bin/python3
