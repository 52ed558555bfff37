"""The closing words of a run."""

from pathlib import Path

from cairn_bringup import run_folder as files


def summary(report: dict, folder: Path) -> str:
    cpu_s = report["cpu_s"]
    parts = ", ".join(f"{part} {seconds:.1f}" for part, seconds in cpu_s.items() if seconds >= 0.05)
    lines = [
        f"Flight    {report['duration_s']:.1f} s, {report['frames']} frames "
        f"({report['frames_dropped']} dropped), {report['keyframes']} keyframes"
        + f", in {len(report['flights'])} flights"
        * (len(report["flights"]) > 1),
        f"CPU       {sum(cpu_s.values()):.1f} s: {parts}",
        f"Path      {folder / files.TRAJECTORY}",
    ]
    if report["surfels"]:
        lines += _map_lines(report, folder)
    return "\n".join(lines + [f"Warning   {warning}" for warning in report["warnings"]])


def refinement_summary(report: dict, folder: Path) -> str:
    verdicts, lines = report["refinement"]["segments"], []
    for verdict in verdicts:
        if len(verdicts) > 1:
            lines.append(f"Segment   {verdict['segment']}")
        if "after" in verdict:
            before, after = verdict["before"], verdict["after"]
            lines += [
                f"PSNR      {before['psnr_db']:.1f} to {after['psnr_db']:.1f} dB on the keyframes left out "
                f"of the fit ({len(verdict['held_out'])}); {before['plain_psnr_db']:.1f} to "
                f"{after['plain_psnr_db']:.1f} dB without allowing for exposure",
                f"Covered   {before['covered']:.1%} to {after['covered']:.1%} of their pixels",
            ]
        if verdict["refined"]:
            lines.append(f"Refined   {verdict['split']:,} surfels split, {verdict['pruned']:,} pruned")
        else:
            lines.append(f"Kept      The map stays as it was fused. {verdict['reason']}")
    return "\n".join(
        [*lines, f"CPU       {report['refinement']['cpu_s']:.1f} s", *_map_lines(report, folder)]
    )


def _map_lines(report: dict, folder: Path) -> list[str]:
    return [
        f"Map       {folder / files.SURFELS} ({report['surfels']:,} surfels)",
        f"Picture   {folder / files.PREVIEW}",
    ]
