# Two analyses for Argo Rollouts, and how a Rollout uses them:
#
#   strategy:
#     canary:
#       analysis:                      # all through the rollout
#         templates: [{templateName: unloop-watch}]
#         args: &unloop
#           - {name: agent, value: claims-intake}
#           - {name: baseline, valueFrom: {podTemplateHashValue: Stable}}
#           - {name: candidate, valueFrom: {podTemplateHashValue: Latest}}
#       steps:
#         - setWeight: 20
#         - pause: {duration: 30m}
#         - analysis:                  # before the rest of the traffic
#             templates: [{templateName: unloop-gate}]
#             args: *unloop
#
# The agent's container then reports the same hash as its version:
#
#   env:
#     - name: UNLOOP_AGENT_VERSION
#       valueFrom: {fieldRef: {fieldPath: "metadata.labels['rollouts-pod-template-hash']"}}
#
# The Secret must be in the Rollout's namespace, and hold a viewer's token.

# Aborts the rollout as soon as the candidate has regressed.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: unloop-watch
spec:
  args:
    - {name: url, value: "http://unloop.unloop.svc:8844"}
    - {name: agent}
    - {name: baseline}
    - {name: candidate}
    - {name: token, valueFrom: {secretKeyRef: {name: unloop-auth, key: viewer-token}}}
  metrics:
    - name: loop-rate
      interval: 30s
      failureCondition: result == "regressed"
      provider:
        web:
          url: "{{args.url}}/v1/deploys/{{args.agent}}?baseline={{args.baseline}}&candidate={{args.candidate}}"
          headers: [{key: Authorization, value: "Bearer {{args.token}}"}]
          jsonPath: "{$.verdict}"
---
# Goes on if the candidate has passed, aborts if it has regressed, and otherwise pauses for a person.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: unloop-gate
spec:
  args:
    - {name: url, value: "http://unloop.unloop.svc:8844"}
    - {name: agent}
    - {name: baseline}
    - {name: candidate}
    - {name: token, valueFrom: {secretKeyRef: {name: unloop-auth, key: viewer-token}}}
  metrics:
    - name: loop-rate
      successCondition: result == "pass"
      failureCondition: result == "regressed"
      provider:
        web:
          url: "{{args.url}}/v1/deploys/{{args.agent}}?baseline={{args.baseline}}&candidate={{args.candidate}}"
          headers: [{key: Authorization, value: "Bearer {{args.token}}"}]
          jsonPath: "{$.verdict}"
