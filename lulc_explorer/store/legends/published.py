"""Published legends that can be asked for by name."""

from lulc_explorer.legend import NLCD, LandClass, Legend


def tabulated(name: str, rows: str, **groups: tuple[int, ...]) -> Legend:
    """A legend from lines of code, colour and name."""
    entries = (row.split(maxsplit=2) for row in rows.strip().splitlines())
    classes = tuple(LandClass(int(code), label, f"#{color}") for code, color, label in entries)
    return Legend(name, classes, groups)


NLCD_1992 = tabulated(
    "NLCD 1992",
    """
    11 466b9f Open Water
    12 d1def8 Perennial Ice/Snow
    21 d99282 Low Intensity Residential
    22 eb0000 High Intensity Residential
    23 ab0000 Commercial/Industrial/Transportation
    31 b3ac9f Bare Rock/Sand/Clay
    32 8c8479 Quarries/Strip Mines/Gravel Pits
    33 8a5a8c Transitional
    41 68ab5f Deciduous Forest
    42 1c5f2c Evergreen Forest
    43 b5c58f Mixed Forest
    51 ccb879 Shrubland
    61 b5a642 Orchards/Vineyards/Other
    71 dfdfc2 Grasslands/Herbaceous
    81 dcd939 Pasture/Hay
    82 ab6c28 Row Crops
    83 c98f4a Small Grains
    84 e0c49c Fallow
    85 dec5c5 Urban/Recreational Grasses
    91 b8d9eb Woody Wetlands
    92 6c9fb8 Emergent Herbaceous Wetlands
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
    10 006400 Tree cover
    20 ffbb22 Shrubland
    30 ffff4c Grassland
    40 f096ff Cropland
    50 fa0000 Built-up
    60 b4b4b4 Bare / sparse vegetation
    70 f0f0f0 Snow and ice
    80 0064c8 Permanent water bodies
    90 0096a0 Herbaceous wetland
    95 00cf75 Mangroves
    100 fae6a0 Moss and lichen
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
    0 419bdf Water
    1 397d49 Trees
    2 88b053 Grass
    3 7a87c6 Flooded vegetation
    4 e49635 Crops
    5 dfc35a Shrub and scrub
    6 c4281b Built
    7 a59b8f Bare
    8 b39fe1 Snow and ice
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
    111 e6004d Continuous urban fabric
    112 ff0000 Discontinuous urban fabric
    121 cc4df2 Industrial or commercial units
    122 cc0000 Road and rail networks and associated land
    123 e6cccc Port areas
    124 e6cce6 Airports
    131 a600cc Mineral extraction sites
    132 a64d00 Dump sites
    133 ff4dff Construction sites
    141 ffa6ff Green urban areas
    142 ffe6ff Sport and leisure facilities
    211 ffffa8 Non-irrigated arable land
    212 ffff00 Permanently irrigated land
    213 e6e600 Rice fields
    221 e68000 Vineyards
    222 f2a64d Fruit trees and berry plantations
    223 e6a600 Olive groves
    231 e6e64d Pastures
    241 ffe6a6 Annual crops associated with permanent crops
    242 ffe64d Complex cultivation patterns
    243 e6cc4d Land principally occupied by agriculture, with significant areas of natural vegetation
    244 f2cca6 Agro-forestry areas
    311 80ff00 Broad-leaved forest
    312 00a600 Coniferous forest
    313 4dff00 Mixed forest
    321 ccf24d Natural grasslands
    322 a6ff80 Moors and heathland
    323 a6e64d Sclerophyllous vegetation
    324 a6f200 Transitional woodland-shrub
    331 e6e6e6 Beaches, dunes, sands
    332 cccccc Bare rocks
    333 ccffcc Sparsely vegetated areas
    334 000000 Burnt areas
    335 a6e6cc Glaciers and perpetual snow
    411 a6a6ff Inland marshes
    412 4d4dff Peat bogs
    421 ccccff Salt marshes
    422 e6e6ff Salines
    423 a6a6e6 Intertidal flats
    511 00ccf2 Water courses
    512 80f2e6 Water bodies
    521 00ffa6 Coastal lagoons
    522 a6ffe6 Estuaries
    523 e6f2ff Sea and ocean
    """,
)
CORINE = _CORINE_CLASSES.with_groups(
    developed="111-142", water="511-523", wetland="411-423", forest="311-313", agriculture="211-244"
)

CORINE_GRID = Legend(
    "CORINE grid codes",
    tuple(LandClass(number, entry.name, entry.color) for number, entry in enumerate(CORINE.classes, 1)),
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
