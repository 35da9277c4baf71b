---
rdmakit_headers: false
rdmakit_extra_packages: []
