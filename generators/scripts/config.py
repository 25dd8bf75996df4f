"""The settings of a `script` generator."""

from contextlib import closing
from functools import lru_cache
from typing import Any

from generators.contract import Config, RunContext, Runner, Surroundings
from generators.scripts.host import Host
from generators.scripts.outline import Script, read_script
from generators.scripts.runner import ERROR_CHANNEL, ScriptRunner
from generators.scripts.sandbox import Sandbox, ScriptError
from generators.settings import Settings, under
from generators.simulation import START
from infrastructure.errors import InputError
from telemetry.topics import NO_FIELD, TopicSettings

MAX_CHANNELS = 100


class ScriptConfig(Config):
    def __init__(self, script: Script, channels: dict[str, str]) -> None:
        self.script = script
        self.channels = channels
        self.endless = not script.may_stop
        # Only a script's first message shows which fields it has.
        self.topics = [
            TopicSettings(topic, NO_FIELD, NO_FIELD)
            if topic == channels.get(ERROR_CHANNEL)
            else TopicSettings(topic)
            for topic in dict.fromkeys(channels.values())
        ]

    def runner(self, context: RunContext, state: Any) -> Runner:
        return ScriptRunner(self.script, self.channels, context, state)


def parse(given: dict[str, Any], surroundings: Surroundings) -> ScriptConfig:
    settings = Settings(given, "a script generator", ["script", "channels", "seed"])
    settings.require("script", "channels")
    text, named = settings.text("script"), settings.mapping("channels")
    with under("channels"):
        channels = _read_channels(named)
    with under("script"):
        return ScriptConfig(_tried(text), channels)


def _read_channels(named: dict[str, Any]) -> dict[str, str]:
    if not 0 < len(named) <= MAX_CHANNELS:
        raise InputError(f"A script has 1 to {MAX_CHANNELS} channels, such as {{output: /some/topic}}.")
    settings = Settings(named, "a channel", named)
    settings.require(*named)
    channels = {name: settings.topic(name) for name in named}
    if list(channels.values()).count(channels.get(ERROR_CHANNEL, "")) > 1:
        raise InputError("Errors need a topic that no other channel has.", ERROR_CHANNEL)
    return channels


@lru_cache(maxsize=256)  # each live step reads its config again
def _tried(text: str) -> Script:
    """Only the sandbox knows which syntax and modules it has."""
    script = read_script(text)
    with closing(Sandbox(Host(START), seed=0)) as sandbox:
        try:
            sandbox.start(script)
        except ScriptError as error:
            raise InputError(str(error)) from None
    return script
