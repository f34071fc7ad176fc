version: 1
name: slow-withdrawal
description: An exist-map withdraws the region's prefix only at bgpd's next scan, up to 5 s after the pod is lost.
topology: slow-withdrawal.clab.yml
