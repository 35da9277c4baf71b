---
rdmakit_headers: false
rdmakit_extra_packages: []
rdmakit_package_versions: {}
