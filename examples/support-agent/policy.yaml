# Use the policy that the agent meets in production. Prices give a cost to events that have only tokens.
version: 1
prices:
  scripted: {input: 3, output: 15}
