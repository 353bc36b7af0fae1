# For long open-ended runs: a budget in dollars, which a person approves a part at a time.
mode: enforce
approve_every:
  cost_usd: 10
caps:
  cost_usd: 100
  steps: 20000
  tokens: 1000000000
  duration: 168h
  stall: 6h
