"""Options made from the settings' dataclasses. A flag beats STREAMFIT_*, which beats the --config file."""

import dataclasses
import functools
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from streamfit.cli.logs import start_logging
from streamfit.errors import UsageError, nearest
from streamfit.settings import flag_of

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_OUTPUTS = "--save", "--predictions", "--scores", "--rejects", "--plot"


class SingleOption(click.Option):
    """Click keeps the last of two values and drops the first without a word. This refuses them."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        repeatable, self.multiple = self.multiple, True  # so that the parser gathers every value
        super().add_to_parser(parser, ctx)
        self.multiple = repeatable

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        if not self.multiple and isinstance(given := opts.get(self.name or ""), list):
            first, *others = dict.fromkeys(given)
            if others and self.secondary_opts:
                raise UsageError(f"{self.opts[0]} and {self.secondary_opts[0]} are both given. Choose one.")
            if others:
                raise UsageError(f"{self.opts[0]} takes one value, but is given both {first!r} and {others[0]!r}.")
            opts = {**opts, self.name or "": first}
        return super().consume_value(ctx, opts)


def flag_only(*names: str, **details: Any) -> Decorator:
    """An option that is not read from the environment or a config file."""
    return click.option(*names, cls=SingleOption, **details)


def option(flag: str, description: str, **details: Any) -> Decorator:
    variable = "STREAMFIT_" + flag.split("/")[0][2:].replace("-", "_").upper()
    return flag_only(flag, *details.pop("names", ()), envvar=variable, help=description, **details)


def _option_of(field: dataclasses.Field[Any]) -> Decorator:
    flag, about = flag_of(field.name), field.metadata
    details: dict[str, Any] = {"default": field.default, "show_default": field.default not in (None, ())}
    if isinstance(field.default, bool):
        return option(f"{flag}/--no-{flag[2:]}", about["help"], **details)
    kind = (
        click.Choice(about["choices"])
        if about["choices"]
        else type(field.default)
        if field.type in (int, float)
        else str
    )
    return option(
        flag,
        about["help"],
        names=(field.name,),
        type=kind,
        metavar=about["metavar"] or None,
        multiple=field.default == (),
        **details,
    )


def group_of(name: str, kind: Any, *, without: tuple[str, ...] = ()) -> Decorator:
    """Adds an option for each setting of a dataclass, and passes the command their values as one dict or instance."""
    fields = [field for field in dataclasses.fields(kind) if field.metadata and field.name not in without]
    complete = all(field.metadata for field in dataclasses.fields(kind))

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            own = {field.name: values.pop(field.name) for field in fields}
            command(**values, **{name: kind(**own) if complete else functools.partial(kind, **own)})

        for field in reversed(fields):
            _option_of(field)(gathered)
        return gathered

    return decorate


def _read_config(context: click.Context, _parameter: click.Parameter, path: str | None) -> None:
    if not path:
        return
    try:
        written = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        raise UsageError(f"--config: {path}: {getattr(error, 'strerror', None) or error}") from None
    # One file may serve every command, so a setting is unknown only if none of them has it.
    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {parameter.opts[0].lstrip("-").replace("-", "_") for command in commands for parameter in command.params}
    values = {key.replace("-", "_"): value for key, value in written.items()}
    for key in (key for key, value in written.items() if values[key.replace("-", "_")] != value):
        raise UsageError(f"--config: {path} sets {key} twice, with dashes and with underscores.")
    for key in values.keys() - known:
        raise UsageError(f"--config: {path} has an unknown setting, {key}.{nearest(key, known)}")
    context.default_map, context.meta["config"] = {}, path
    for parameter in context.command.params:
        key = parameter.opts[0].lstrip("-").replace("-", "_")
        if parameter.envvar and (value := values.get(key)) is not None:
            items = value if isinstance(value, list) else [value]
            if key == "brokers":
                items = [",".join(map(str, items))]
            if not parameter.multiple and len(items) != 1:
                raise UsageError(f"--config: {key} takes one value.")
            # As text, so that the file is checked exactly as flags are.
            context.default_map[parameter.name] = list(map(str, items)) if parameter.multiple else str(items[0])


def _protect_settings(context: click.Context) -> None:
    """No output may replace the --config file, a certificate or a secret. Each command protects its own input."""
    values = context.params | {"config": context.meta.get("config")}
    files = {p.opts[0]: path for p in context.command.params if p.metavar == "FILE" and (path := values[p.name or ""])}
    settings = {flag: path for flag, path in files.items() if flag not in (*_OUTPUTS, "--init", "--holdout")}
    for flag in files.keys() & _OUTPUTS if settings else ():
        from streamfit.transport.files.saving import check_apart

        check_apart(flag, files[flag], settings)


def common(command: Callable[..., None]) -> Callable[..., None]:
    @option(
        "--config", "A TOML file of settings.", metavar="FILE", is_eager=True, expose_value=False, callback=_read_config
    )
    @option("--log-format", "For people or for machines.", type=click.Choice(["text", "json"]), default="text")
    @option("--log-level", "The least that is logged.", type=click.Choice(["info", "warning", "error"]), default="info")
    @functools.wraps(command)
    def logged(log_format: str, log_level: str, **values: Any) -> None:
        start_logging(log_format, log_level)
        _protect_settings(click.get_current_context())
        command(**values)

    return logged
