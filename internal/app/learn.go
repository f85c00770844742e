package app

func (a *App) openLearning() {}
