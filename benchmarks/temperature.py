"""Does temperature="auto" score better than 1.0? Both fill the same holes, with the same seeds.

python benchmarks/temperature.py FOLDER [--coarsen 3] [--protocol sites] [--cases 40]
"""

import argparse
from pathlib import Path

import lulc_explorer as lx


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of GeoTIFFs")
    parser.add_argument("--model", default="neighborhood")
    parser.add_argument("--protocol", default="sites", choices=("tiles", "sites"))
    parser.add_argument("--coarsen", type=int, default=3)
    parser.add_argument("--cases", type=int, default=40)
    arguments = parser.parse_args()

    maps = [
        lx.open_landcover(path, coarsen=arguments.coarsen) for path in sorted(arguments.folder.glob("*.tif"))
    ]
    result = lx.evaluate(
        maps,
        model=arguments.model,
        protocol=arguments.protocol,
        cases=arguments.cases,
        temperatures=(1.0, "auto"),
    )
    paired = result.compare(result, temperature="auto", other_temperature=1.0)
    print(f"{result.settings['cases']} {arguments.protocol}. A negative difference favours auto.")
    print(paired.rename(columns={"this": "auto", "other": "1.0"}).to_string(float_format="{:.4f}".format))
    print(f"Coverage error: auto {result.coverage_error('auto'):.3f}, 1.0 {result.coverage_error(1.0):.3f}")
    chosen = result.cases.query("temperature == 'auto'")["temperature_used"].value_counts().sort_index()
    print("Chosen:", ", ".join(f"{temperature} in {count}" for temperature, count in chosen.items()))


if __name__ == "__main__":
    main()
