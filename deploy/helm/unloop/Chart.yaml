apiVersion: v2
name: unloop
description: Finds LLM agents that loop, tells them how to get out, and stops them if they go on.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [llm, agents, nats]
