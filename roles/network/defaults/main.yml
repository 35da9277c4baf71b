---
rdmakit_interfaces: []
rdmakit_disruptible_interfaces: []
rdmakit_open_firewall: true
