---
rdmakit_headers: false
rdmakit_extra_packages: []
rdmakit_package_versions: {}
rdmakit_doca_packages: [doca-ofed]
rdmakit_doca_firmware_updater: false
rdmakit_source_cache: ~/.cache/rdmakit
