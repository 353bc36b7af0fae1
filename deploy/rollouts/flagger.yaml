# A Flagger canary that is rolled back if the new version loops more, and promoted once it has passed.
#
# Flagger sends no version, so your pipeline sets ${VERSION} here to what it gives the agent as
# UNLOOP_AGENT_VERSION. Flagger sends no headers either, so a viewer's token goes in the URL:
# make one for this agent alone, since whoever can read the Canary can read it.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: claims-intake
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: claims-intake}
  service: {port: 8080}
  analysis:
    interval: 1m
    threshold: 3
    stepWeight: 10
    maxWeight: 50
    webhooks:
      # 412, a failed check, while the candidate has regressed.
      - name: unloop-watch
        type: rollout
        url: "http://flagger:${UNLOOP_TOKEN}@unloop.unloop.svc:8844/v1/deploys/claims-intake/gate"
        metadata: {candidate: "${VERSION}"}
      # 412, which holds the promotion back, until it has passed.
      - name: unloop-gate
        type: confirm-promotion
        url: "http://flagger:${UNLOOP_TOKEN}@unloop.unloop.svc:8844/v1/deploys/claims-intake/gate"
        metadata: {candidate: "${VERSION}", require: pass}
