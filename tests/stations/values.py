"""What a reading holds, in a form that a test can spell out."""


def values(stations, name="tmax"):
    """By station, the values that are not missing, in order of time."""
    lines = zip(stations["station_id"].to_numpy().tolist(), stations[name].to_numpy(), strict=True)
    return {station: [value for value in line.round(3).tolist() if value == value] for station, line in lines}


def place(stations, row=0):
    return [stations[name][row].item() for name in ("lon", "lat", "elevation")]


def notes(stations):
    return stations.attrs.get("notes", "")
