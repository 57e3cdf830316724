"""What returners share."""

from __future__ import annotations

from typing import Any, Mapping


def get_returner_options(
    virtualname: str | None = None,
    ret: Mapping[str, Any] | None = None,
    attrs: Mapping[str, str] | None = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """Gives each key of `attrs` the setting that its value names, if that is set.

    Weakest first: `defaults`, the plain settings, those of the return's `ret_config`,
    those of the profile that `profile_attr` names, and the return's `ret_kwargs`.
    """
    ret, defaults = ret or {}, kwargs.get("defaults") or {}
    option = kwargs.get("__salt__", {}).get("config.option")
    opts = kwargs.get("__opts__", {})
    look_up = option or opts.get

    def setting(section: str | None, name: str) -> Any:
        block = look_up(section)
        if isinstance(block, Mapping) and name in block:
            return block[name]
        return look_up(f"{section}.{name}")

    options = {}
    for key, name in (attrs or {}).items():
        value = None
        if ret.get("ret_config"):
            value = setting(f"{ret['ret_config']}.{virtualname}", name)
        if value in (None, ""):
            value = setting(virtualname, name)
        # A relay's code passes only its config, where the name may stand alone.
        if value is None and not option:
            value = opts.get(name)
        if value not in (None, ""):
            options[key] = value
        elif key in defaults:
            options[key] = defaults[key]

    profile_name = options.get(kwargs.get("profile_attr", ""))
    profile = look_up(profile_name) if profile_name else None
    if profile:
        for key, name in (kwargs.get("profile_attrs") or {}).items():
            options[key] = profile.get(f"{virtualname}.{name}")
    return {**options, **(ret.get("ret_kwargs") or {})}
