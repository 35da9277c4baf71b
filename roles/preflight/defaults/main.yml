---
rdmakit_python: /usr/bin/python3
rdmakit_allow_reboot: false
