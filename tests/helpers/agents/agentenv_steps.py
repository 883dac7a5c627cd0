"""Runs in AgentEnv's virtual environment: its own gateway and task steps, against two servers on loopback.

`agentenv_steps.py ENVIRONMENT_URL AGENT_URL GATEWAY_PORT [BUNDLE TASK]` prints what the steps recorded.
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx
import uvicorn
from agent_env.a2a_agent import A2AAgent
from agent_env.artifact import DockerImageArtifact, FileArtifact
from agent_env.artifact.store import get_artifact_store
from agent_env.bundle.parse import parse_bundle
from agent_env.bundle.plan import check_bundle
from agent_env.bundle.resolve import resolve_bundle
from agent_env.env.env import DeployedEnv
from agent_env.env.envs.mcp_server import MCPServerEnv
from agent_env.env.gateway import InternalMCPServer
from agent_env.env.gateway.gateway import Gateway
from agent_env.task_step.context import DeployedAgent, TaskStepContext
from agent_env.task_step.task_steps.a2a_agent_validator import (
    verify_a2a_agent_card,
    verify_a2a_core_protocol,
    verify_a2a_trajectory,
)
from agent_env.task_step.task_steps.env_card_validator import verify_env_card, verify_env_core_protocol
from agent_env.task_step.task_steps.mcp_env_validator import verify_mcp_tool_schema
from agent_env.task_step.task_steps.prompt_agent import PromptAgentTaskStep
from agent_env.task_step.task_steps.verifiers.env_outcome_verifier import EnvOutcomeVerifierTaskStep
from agentenv_protocol import DataPart, client


async def deployed(name, url, agent_url):
    """The records that its deploy steps would leave, which need its own images and so a registry."""
    card = await client.get_card(url)
    async with httpx.AsyncClient(base_url=agent_url) as agent:
        agent_card = (await agent.get("/.well-known/agent.json")).json()
        _, path = A2AAgent.operation(A2AAgent.find_extension(agent_card, A2AAgent.EXT_MCP_CONFIG), "add")
        (await agent.post(path, json={"url": f"{url}/mcp"})).raise_for_status()
    card_url = f"{url}/.well-known/agent-env.json"
    return TaskStepContext(
        deployed_envs=[
            DeployedEnv(env_id=name, env_version=1, environment_card_url=card_url, environment_card=card)
        ],
        deployed_agents=[DeployedAgent("default-agent", agent_url, a2a_url=agent_url, a2a_card=agent_card)],
        instance_id="run",
    )


async def validate(direct_url, url, agent_url):
    image = DockerImageArtifact(id="image", version=1, description="Never started.", image_name="none:1")
    image = get_artifact_store().put_document(image)
    MCPServerEnv.put(id="items", docker_image_artifact=image, environment_name="items")
    A2AAgent.put(id="scripted", docker_image_artifact=image)
    found = {}
    for name, address in [("direct", direct_url), ("gateway", url)]:
        context = await deployed("items", address, agent_url)
        for step in (
            verify_env_card.VerifyEnvironmentCardStep,
            verify_env_core_protocol.VerifyCoreEnvironmentProtocolStep,
            verify_mcp_tool_schema.VerifyMCPToolSchemaTaskStep,
        ):
            await step("step", 1, "items").execute(context)
        found[name] = context.metadata["verifications"]

    await client.reset_data(url)
    await client.add_data(url, [DataPart(data={"items": ["starting-item"]})])
    prompt = PromptAgentTaskStep(
        "p", 1, prompt="vercel-review-complete", prompt_id="p", poll_interval_seconds=1
    )
    await prompt.execute(context)
    found["reply"] = context.prompt_responses[-1].response
    found["state"] = (await client.get_data(url)).parts[0].data
    message = {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": "another"}]}
    params = {"message": message, "configuration": {"blocking": True}}
    async with httpx.AsyncClient(timeout=60) as http:
        sent = await http.post(f"{agent_url}/a2a", json={"id": 1, "method": "message/send", "params": params})
    context.metadata["verifications"] = {"a2a_agent_mcp": {"task_id": sent.json()["result"]["id"]}}
    await verify_a2a_agent_card.VerifyA2AAgentCardStep("step", 1, "scripted").execute(context)
    await verify_a2a_core_protocol.VerifyCoreA2AProtocolStep("step", 1, "scripted", "p").execute(context)
    await verify_a2a_trajectory.VerifyA2ATrajectoryStep("step", 1, "scripted").execute(context)
    return found | {"agent": context.metadata["verifications"]}


async def run_export(url, agent_url, bundle, name):
    """The score after the agent has acted, and after it has acted again."""
    check_bundle(resolve_bundle(parse_bundle(Path(bundle))))
    *_, prompt, grade = json.loads(Path(bundle, "tasks", f"{name}.json").read_text())
    [script] = Path(bundle, "artifacts", grade["file_artifact_id"]).iterdir()
    FileArtifact.put(id=grade["file_artifact_id"], description="", file_path=str(script))
    context, scores = await deployed(name, url, agent_url), []
    for _ in range(2):
        await PromptAgentTaskStep.from_dict(prompt | {"poll_interval_seconds": 1}).execute(context)
        await EnvOutcomeVerifierTaskStep.from_dict(grade).execute(context)
        scores.append(context.metadata["verifications"]["mcpyard"]["score"])
    return scores


async def main(direct_url, agent_url, port, *export):
    servers = [InternalMCPServer("items", f"{direct_url}/mcp")]
    gateway = Gateway("127.0.0.1", int(port), "items", servers, rest_proxy_urls={"mcp-items": direct_url})
    # Its `run` would look up an outside host name.
    server = uvicorn.Server(uvicorn.Config(gateway._asgi_app(), port=int(port), log_level="warning"))
    serving, url = asyncio.create_task(server.serve()), f"http://127.0.0.1:{port}"
    while not server.started and not serving.done():
        await asyncio.sleep(0.05)
    found = await (run_export(url, agent_url, *export) if export else validate(direct_url, url, agent_url))
    print(json.dumps(found))
    server.should_exit = server.force_exit = True
    await serving


asyncio.run(main(*sys.argv[1:]))
