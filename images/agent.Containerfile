# Our agents and the MCP SDK, with no tasks. By itself it serves the scripted agent over A2A.
# `mcpyard images build` supplies the context. BASE needs python3, 3.11 or later, with pip.
ARG BASE=python:3.11-slim

FROM ${BASE} AS dependencies
LABEL mcpyard.image=1
COPY wheels /wheels
COPY requirements.txt /
# With a folder of wheels, the build needs no network.
RUN if [ -n "$(ls /wheels)" ]; then export PIP_NO_INDEX=1; fi \
 && python3 -m pip install --no-cache-dir --find-links /wheels --target /opt/mcpyard -r /requirements.txt

FROM ${BASE}
COPY --from=dependencies /opt/mcpyard /opt/mcpyard
COPY mcpyard /opt/mcpyard/mcpyard
RUN python3 -m compileall -q /opt/mcpyard/mcpyard && chmod -R a+rX /opt/mcpyard/mcpyard \
 && echo sandbox:x:1000:1000::/tmp:/bin/sh >> /etc/passwd
# To serve, run it with MCPYARD_SECRET, or with MCPYARD_PRIVATE_NETWORK=1.
ENV PYTHONPATH=/opt/mcpyard LANG=C.UTF-8 A2A_HOST=0.0.0.0
USER 1000:1000
EXPOSE 8000
CMD ["python3", "-m", "mcpyard.agent"]
