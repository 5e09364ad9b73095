"""Published legends that can be asked for by name."""

from dataclasses import replace

from lulc_explorer.legend import NLCD, LandClass, Legend


def tabulated(name: str, rows: str, **groups: tuple[int, ...]) -> Legend:
    """A legend from lines of code, colour, nearest NLCD code and name."""
    entries = (row.split(maxsplit=3) for row in rows.strip().splitlines())
    classes = tuple(
        LandClass(int(code), label, f"#{color}", int(nlcd)) for code, color, nlcd, label in entries
    )
    return Legend(name, classes, groups)


NLCD_1992 = tabulated(
    "NLCD 1992",
    """
    11 466b9f 11 Open Water
    12 d1def8 12 Perennial Ice/Snow
    21 d99282 22 Low Intensity Residential
    22 eb0000 23 High Intensity Residential
    23 ab0000 24 Commercial/Industrial/Transportation
    31 b3ac9f 31 Bare Rock/Sand/Clay
    32 8c8479 31 Quarries/Strip Mines/Gravel Pits
    33 8a5a8c 52 Transitional
    41 68ab5f 41 Deciduous Forest
    42 1c5f2c 42 Evergreen Forest
    43 b5c58f 43 Mixed Forest
    51 ccb879 52 Shrubland
    61 b5a642 82 Orchards/Vineyards/Other
    71 dfdfc2 71 Grasslands/Herbaceous
    81 dcd939 81 Pasture/Hay
    82 ab6c28 82 Row Crops
    83 c98f4a 82 Small Grains
    84 e0c49c 82 Fallow
    85 dec5c5 21 Urban/Recreational Grasses
    91 b8d9eb 90 Woody Wetlands
    92 6c9fb8 95 Emergent Herbaceous Wetlands
    """,
    developed=(21, 22, 23),
    water=(11,),
    wetland=(91, 92),
    forest=(41, 42, 43),
    agriculture=(61, 81, 82, 83, 84),
)

WORLDCOVER = tabulated(
    "ESA WorldCover",
    """
    10 006400 41 Tree cover
    20 ffbb22 52 Shrubland
    30 ffff4c 71 Grassland
    40 f096ff 82 Cropland
    50 fa0000 23 Built-up
    60 b4b4b4 31 Bare / sparse vegetation
    70 f0f0f0 12 Snow and ice
    80 0064c8 11 Permanent water bodies
    90 0096a0 95 Herbaceous wetland
    95 00cf75 90 Mangroves
    100 fae6a0 74 Moss and lichen
    """,
    developed=(50,),
    water=(80,),
    wetland=(90, 95),
    forest=(10,),
    agriculture=(40,),
)

DYNAMIC_WORLD = tabulated(
    "Dynamic World",
    """
    0 419bdf 11 Water
    1 397d49 41 Trees
    2 88b053 71 Grass
    3 7a87c6 95 Flooded vegetation
    4 e49635 82 Crops
    5 dfc35a 52 Shrub and scrub
    6 c4281b 23 Built
    7 a59b8f 31 Bare
    8 b39fe1 12 Snow and ice
    """,
    developed=(6,),
    water=(0,),
    wetland=(3,),
    forest=(1,),
    agriculture=(4,),
)

_CORINE_CLASSES = tabulated(
    "CORINE",
    """
    111 e6004d 24 Continuous urban fabric
    112 ff0000 22 Discontinuous urban fabric
    121 cc4df2 23 Industrial or commercial units
    122 cc0000 23 Road and rail networks and associated land
    123 e6cccc 24 Port areas
    124 e6cce6 23 Airports
    131 a600cc 31 Mineral extraction sites
    132 a64d00 31 Dump sites
    133 ff4dff 31 Construction sites
    141 ffa6ff 21 Green urban areas
    142 ffe6ff 21 Sport and leisure facilities
    211 ffffa8 82 Non-irrigated arable land
    212 ffff00 82 Permanently irrigated land
    213 e6e600 82 Rice fields
    221 e68000 82 Vineyards
    222 f2a64d 82 Fruit trees and berry plantations
    223 e6a600 82 Olive groves
    231 e6e64d 81 Pastures
    241 ffe6a6 82 Annual crops associated with permanent crops
    242 ffe64d 82 Complex cultivation patterns
    243 e6cc4d 81 Land principally occupied by agriculture, with significant areas of natural vegetation
    244 f2cca6 81 Agro-forestry areas
    311 80ff00 41 Broad-leaved forest
    312 00a600 42 Coniferous forest
    313 4dff00 43 Mixed forest
    321 ccf24d 71 Natural grasslands
    322 a6ff80 52 Moors and heathland
    323 a6e64d 52 Sclerophyllous vegetation
    324 a6f200 52 Transitional woodland-shrub
    331 e6e6e6 31 Beaches, dunes, sands
    332 cccccc 31 Bare rocks
    333 ccffcc 31 Sparsely vegetated areas
    334 000000 31 Burnt areas
    335 a6e6cc 12 Glaciers and perpetual snow
    411 a6a6ff 95 Inland marshes
    412 4d4dff 95 Peat bogs
    421 ccccff 95 Salt marshes
    422 e6e6ff 95 Salines
    423 a6a6e6 31 Intertidal flats
    511 00ccf2 11 Water courses
    512 80f2e6 11 Water bodies
    521 00ffa6 11 Coastal lagoons
    522 a6ffe6 11 Estuaries
    523 e6f2ff 11 Sea and ocean
    """,
)
CORINE = _CORINE_CLASSES.with_groups(
    developed="111-142", water="511-523", wetland="411-423", forest="311-313", agriculture="211-244"
)

CORINE_GRID = Legend(
    "CORINE grid codes",
    tuple(replace(entry, code=number) for number, entry in enumerate(CORINE.classes, 1)),
    {name: tuple(CORINE.index(group) + 1) for name, group in CORINE.groups.items()},
)
"""The same classes numbered 1 to 44, as in the official rasters."""

BUILT_IN_LEGENDS = {
    "nlcd": NLCD,
    "nlcd-1992": NLCD_1992,
    "worldcover": WORLDCOVER,
    "corine": CORINE,
    "dynamic-world": DYNAMIC_WORLD,
}
