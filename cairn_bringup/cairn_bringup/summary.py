"""The closing words of a run."""

from pathlib import Path

from cairn_bringup import run_folder as files


def summary(report: dict, folder: Path) -> str:
    cpu_s = report["cpu_s"]
    parts = ", ".join(f"{part} {seconds:.1f}" for part, seconds in cpu_s.items() if seconds >= 0.05)
    lines = [
        f"Flight    {report['duration_s']:.1f} s, {report['frames']} frames "
        f"({report['frames_dropped']} dropped), {report['keyframes']} keyframes",
        f"CPU       {sum(cpu_s.values()):.1f} s: {parts}",
        f"Path      {folder / files.TRAJECTORY}",
    ]
    if report["surfels"]:
        lines.append(f"Map       {folder / files.SURFELS} ({report['surfels']:,} surfels)")
        lines.append(f"Picture   {folder / files.PREVIEW}")
    return "\n".join(lines + [f"Warning   {warning}" for warning in report["warnings"]])
