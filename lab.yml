version: 1
name: klab
topology: test.clab.yml
deadline: 12s
