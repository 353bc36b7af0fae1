# Safe for any agent. The caps are a backstop far above healthy work, so that no run is unbounded.
mode: enforce
caps:
  steps: 5000
  tokens: 250000000
  duration: 24h
  stall: 2h
