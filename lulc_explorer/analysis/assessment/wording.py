"""The results in words, for the terminal, the report and the dashboard alike."""

from typing import Any

import pandas as pd

from lulc_explorer.analysis.assessment.estimates import ENOUGH, NOT_NEEDED, POOLED, SUMMED, TOO_FEW

ASSUMPTION = (
    "The method sees only the surrounding pattern. A site that was protected because it is steep, or is "
    "unfit to build on in any way that the map does not show, will look more effective than it was. "
    "Placebos cannot reveal that."
)
ONE_DATE = (
    "One map shows all the development in history, most of it older than any protection, so the figure is "
    "not what protection achieved. That takes a second, earlier map."
)
TWO_DATES = (
    "Development that moved next door is not subtracted, and a site that was protected after the first "
    "date is counted for the whole period."
)
UNMAPPED = "is off the map or has no data and is left out"


def digits(row: Any) -> int:
    """How many decimals a row's hectares deserve."""
    size = max(abs(row["difference_low_ha"]), abs(row["difference_high_ha"]))
    return 0 if size >= 20 else 1 if size >= 2 else 2


def sentence(row: Any, group: str, two_dates: bool, name: str | None) -> str:
    """The finding for a row of sites or totals. With no `name`, it is about the row's sites together."""
    places = digits(row)
    difference, low, high = (row[f"difference{end}_ha"] for end in ("", "_low", "_high"))
    subject = name or f"Together, the {row['sites']:,} sites"
    be, have, its = ("is", "has", "its") if name else ("are", "have", "their")
    if row["correction"] == NOT_NEEDED:
        return f"{subject} {be} all kept land, such as water or wetland, so there is nothing to estimate."

    def amount(value: float) -> str:
        # A bound that is merely small must not pass for zero.
        shown = next((at for at in range(places, 7) if round(value, at)), 0)
        return f"{abs(value):,.{shown}f} ha" + (" less" if value > 0 else " more" if value < 0 else "")

    finding = amount(difference) if difference else "no less"
    if two_dates and group == "developed":
        claim = f"{subject} gained {finding} development between the two dates than like land nearby suggests"
    elif group == "developed":
        claim = f"{subject} {be} {finding} developed than {its} surroundings suggest"
    else:
        basis = "the growth of like land nearby suggests" if two_dates else f"{its} surroundings suggest"
        claim = f"{subject} {have} {finding} {group} than {basis}"
    text = f"{claim} (90% interval: {amount(low)} to {amount(high)})."
    if two_dates and group == "developed" and difference > 0:
        text += " That is the estimate of development avoided."
    if low <= 0 <= high:
        text += " The interval includes zero, so ordinary land could differ as much."
    return text


def notes(total: Any, group: str, settings: dict[str, Any], *, built: bool) -> list[str]:
    """What must go with the sentence about a total. `built` is whether its classes are all developed."""

    def ha(column: str) -> str:
        return f"{total[column]:z,.{digits(total)}f}"

    lines = [
        f"Of {ha('area_ha')} ha, {ha('observed_ha')} ha are {group} on {settings['map']}, where "
        f"{ha('expected_ha')} ha were expected. The estimate leaves {ha('kept_ha')} ha of kept land as it is "
        f"(by default water and wetland{', and earlier development' * ('earlier_map' in settings)})."
    ]
    if "earlier_map" in settings and built:
        new, expected = (total[f"{name}_ha"] - total["observed_kept_ha"] for name in ("observed", "expected"))
        lines.append(
            f"Both figures include {ha('observed_kept_ha')} ha that already stood on "
            f"{settings['earlier_map']} or lie on other kept land, so {new:z,.{digits(total)}f} ha are new, "
            f"where {expected:z,.{digits(total)}f} ha were expected."
        )
    elif "earlier_map" in settings:
        lines.append(
            f"The difference is due to new development alone: any other gain or loss of {group} between the "
            "dates, as by logging or farming, is in both figures."
        )
    if "difference_22_24_ha" in total:
        lines.append(
            "Developed means NLCD classes 21 to 24. Class 21 is mostly lawns and rural roads; for 22 to 24 "
            f"alone, expected minus observed is {ha('difference_22_24_ha')} ha "
            f"({ha('difference_low_22_24_ha')} to {ha('difference_high_22_24_ha')} ha)."
        )
    else:
        lines.append(f"The classes counted are {settings['classes']}.")
    if "native_observed_ha" in total:
        lines.append(
            f"The map was coarsened, which loses small patches: at its own pixel size, "
            f"{ha('native_observed_ha')} ha are {group}."
        )
    return lines


def caveats(sites: pd.DataFrame, *, warned: int) -> list[str]:
    """What a total leaves out, from the table of sites. Of these, `warned` came with a warning."""
    status = sites["status"][sites["correction"].notna()]
    failed, partial = len(sites) - len(status), status.str.contains(UNMAPPED).sum()
    lines = [f"{failed:,} of the {len(sites):,} sites could not be assessed, and no total includes them."]
    lines *= bool(failed)
    if len(status) == 1:
        return lines + [f"{text[0].upper()}{text[1:]}." for text in status if text != "ok"]
    if partial:
        lines.append(f"For {partial:,} of the sites, a part {UNMAPPED}.")
    if warned:
        lines.append(f"For {warned:,} of the sites, the status holds a warning about the estimate.")
    return lines


def placebo_check(rows: pd.DataFrame) -> list[str]:
    """How the placebos of these rows of sites or totals fared."""
    rows = rows[rows["correction"] != NOT_NEEDED]
    count, held, spare, spare_held = rows[["placebos", "placebos_held", "held_out", "held_out_held"]].sum()
    lines = []
    if count:
        wider = rows["difference_high_ha"] - rows["difference_low_ha"]
        widened = (wider > rows["uncorrected_high_ha"] - rows["uncorrected_low_ha"] + 1e-5).sum()
        if len(rows) > 1:
            outcome = f"{widened:,} of the {len(rows):,} intervals were widened."
        else:
            outcome = "The interval was widened." if widened else "The interval needed no widening."
        lines.append(
            f"On ordinary land nearby, where the true difference is nil, the uncorrected 90% interval held "
            f"zero for {held:,} of {count:,} placebos ({held / count:.0%}). {outcome}"
        )
    if spare >= 5:
        lines.append(
            f"The corrected interval held zero for {spare_held:,} of the {spare:,} placebos that the "
            f"correction did not use ({spare_held / spare:.0%})."
        )
    if count and len(rows) == 1:
        row = rows.iloc[0]
        lines.append(
            f"The real difference exceeds {count + 1 - row['placebo_rank']} of the {count} placebo "
            f"differences, which average {row['placebo_mean_ha']:+z,.{digits(row)}f} ha."
        )
    remarks = {
        POOLED: "so those of similar sites were pooled",
        TOO_FEW: "even with those of similar sites, so the interval may be too narrow",
        SUMMED: "so the sites' intervals were added end to end, as if all erred together",
    }
    for correction, remark in remarks.items():
        if found := (rows["correction"] == correction).sum():
            which = f"For {found:,} of the sites there" if len(rows) > 1 else "There"
            lines.append(f"{which} were fewer than {ENOUGH} placebos, {remark}.")
    return lines
