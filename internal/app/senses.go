package app

func (a *App) openSenses() {}
