# For short transactional agents, where a repeat is already a fault.
mode: enforce
caps:
  steps: 12
  tokens: 60000
  duration: 24h
  stall: 10m
