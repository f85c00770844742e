package app

func (a *App) openCrew() {}
