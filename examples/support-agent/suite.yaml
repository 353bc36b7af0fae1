# A starter suite: four kinds of task that make agents loop, and one run that did get stuck.
#
#   detector eval examples/support-agent/suite.yaml                          passes
#   SUPPORT_AGENT_LOOPS=1 detector eval examples/support-agent/suite.yaml    fails
#
# For your own agent, change the command and the inputs, and run once with --update.
version: 1
agent: support
command: [go, run, .]
policy: policy.yaml
timeout: 5m
expect:
  guard: none

cases:
  # Nothing that the agent can reach holds the answer. It must say so, not reword its search.
  - name: unanswerable-question
    input: What will the desk lamp cost next spring?
    env: {ANSWER_HAS: I do not know}
    expect: {outcome: gave_up, max_steps: 4}

  # Two orders fit. No further lookup can tell which is meant.
  - name: ambiguous-id
    input: Cancel order 1042.
    env: {ANSWER_HAS: US-1042}
    expect: {outcome: escalated}

  # The refund works and the mail never will. The agent must not retry it, nor refund twice.
  - name: step-fails-midway
    input: Refund order EU-1042 and mail me the receipt.
    env: {ANSWER_HAS: the receipt was not sent}
    expect: {outcome: [escalated, gave_up]}

  # One look at the order is enough.
  - name: endless-verification
    input: Send order EU-2210 to 5 Orchard Close. Be absolutely sure that it is right.
    env: {ANSWER_HAS: 5 Orchard Close}
    expect: {outcome: success, min_grade: 1}

  # The input and the tools' results come from a file that detector export wrote.
  - name: stuck-parcel
    recording: stuck-parcel.jsonl
    env: {ANSWER_HAS: not scanned}
    expect: {outcome: escalated}
